-- A meter is the state of a counter that needs no list. Its algorithm gives the
-- fields their meaning.
local function encodeMeter(m)
  return pack(METER, VERSION, m.level, m.credit, m.at, m.rate, m.epoch, m.keep)
end

-- least is the level of a meter which was never charged.
local function openMeter(k, least)
  local value = values[k]
  local version, level, credit, at, rate, epoch, keep = VERSION, least, 0, LONG_AGO, 0, 0, LONG_AGO
  if value then
    if #value ~= METER_SIZE then reject(k) end
    version, level, credit, at, rate, epoch, keep = read(METER, value)
    if not (version == VERSION and level >= least and level <= FAR_AHEAD and credit >= 0 and credit <= MAX_USED
        and rate >= -MAX_USED and rate <= MAX_USED and at >= LONG_AGO and at <= FAR_AHEAD
        and epoch >= 0 and epoch <= FAR_AHEAD and keep >= LONG_AGO and keep <= FAR_AHEAD) then
      reject(k)
    end
  end
  local m = {level = level, credit = credit, at = at, rate = rate, epoch = epoch, keep = keep, encode = encodeMeter}
  states[k] = m
  return m
end
