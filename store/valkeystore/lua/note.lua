-- A note is the time when it ends, and its value. A swap has its key, life and the
-- size of the old value, then the old value and the new. Its answer is the time,
-- whether it swapped, and if not the value.
local function encodeNote(note) return pack('<Bd', VERSION, note.ends) .. note.value end

local function openNote(k)
  local note, value = {value = '', ends = LONG_AGO, keep = LONG_AGO, encode = encodeNote}, values[k]
  if value then
    if #value < 9 or string.byte(value) ~= VERSION then reject(k) end
    note.ends, note.value = read('<d', value, 2), sub(value, 10)
    if not (note.ends >= LONG_AGO and note.ends <= FAR_AHEAD) then reject(k) end
  end
  states[k] = note
  return note
end

operations[SWAP] = function(_, _, following)
  local k, life, size, offset = read('<Hdd', request, position + HEADER_SIZE)
  local old, new = sub(request, offset, offset + size - 1), sub(request, offset + size, following - 1)
  local note = states[k] or openNote(k)
  local current = now < note.ends and note.value or ''
  if current ~= old then return pack('<dd', now, 0) .. current end
  if new ~= old then note.value, note.ends, note.expires = new, now + life, now + life end
  return pack('<dd', now, 1)
end
