-- A meter is the state of a counter that needs no list. Its algorithm gives the
-- fields their meaning.
local function encodeMeter(m)
  return pack(METER, VERSION, m.level, m.credit, m.at, m.rate, m.epoch, m.keep)
end

-- level is that of a meter which was never charged.
local function openMeter(k, level)
  local value = values[k]
  local version, credit, at, rate, epoch, keep = VERSION, 0, LONG_AGO, 0, 0, LONG_AGO
  if value then
    if #value ~= METER_SIZE then fail(FORMAT, KEYS[k]) end
    version, level, credit, at, rate, epoch, keep = read(METER, value)
    if version ~= VERSION then fail(FORMAT, KEYS[k]) end
  end
  local m = {level = level, credit = credit, at = at, rate = rate, epoch = epoch, keep = keep, expires = false, encode = encodeMeter}
  states[k] = m
  return m
end
