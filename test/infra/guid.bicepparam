// Evaluated and checked by .ci/bicep.
using 'guid.bicep'

import { encodeGuid } from '../../infra/modules/guid.bicep'

var ids = [
  '01234567-89ab-cdef-0f1e-2d3c4b5a6978'
  'FFFFFFFF-FBEF-BEFF-FFFF-FFFFFFFFFFFF'
  '00000000-0000-0000-0000-000000000000'
]

param encoded = toObject(ids, id => id, id => encodeGuid(id))
