// Bicep's base64() takes only text, so the bytes are encoded here: three hex digits make two characters.

func parseHex(hex string) int =>
  reduce(range(0, 3), 0, (sum, offset) => sum * 16 + indexOf('0123456789abcdef', substring(hex, offset, 1)))

func encodeSextet(index int) string =>
  substring('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_', index, 1)

func encodeSextetPair(value int) string => '${encodeSextet(value / 64)}${encodeSextet(value % 64)}'

func encodeBase64Url(hex string) string => join(map(range(0, 11), group => encodeSextetPair(parseHex(substring(hex, group * 3, 3)))), '')

// .NET stores the first three groups of a GUID with their bytes reversed.
func reorderBytes(id string) string =>
  join(map([6, 4, 2, 0, 11, 9, 16, 14, 19, 21, 24, 26, 28, 30, 32, 34], offset => substring(id, offset, 2)), '')

@export()
@description('A GUID as Microsoft Entra writes it in a federated subject: its bytes in .NET order, as base64url.')
func encodeGuid(id string) string => encodeBase64Url('${reorderBytes(toLower(id))}0')
