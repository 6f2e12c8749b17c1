#disable-next-line no-unused-params
param encoded object
