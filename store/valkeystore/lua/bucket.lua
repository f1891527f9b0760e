-- A token bucket has level tokens missing at the time at, less credit/period of a
-- token that has already come back. It refills at rate tokens a period; a negative
-- rate does so in steps. A charge's quota is such a rate, and its term the burst.
open[BUCKET] = function(k, _, period)
  local b = openMeter(k, 0)
  local at, level = b.at, b.level
  if b.credit >= period or level > 0 and b.rate == 0 then reject(k) end
  if now <= at then return b end
  b.at = now
  if level == 0 then return b end
  local gained
  if b.rate < 0 then
    gained = ((now - now % period) - (at - at % period)) / period * -b.rate
  else
    gained, b.credit = mulAddDiv(now - at, b.rate, b.credit, period)
  end
  if gained < level then b.level = level - gained else b.level, b.credit = 0, 0 end
  return b
end

local function bucketTimeOf(b, n, period) return refilledAt(n, period, b.at, b.rate, b.credit) end

decide[BUCKET] = function(b, _, cost, rate, period, burst, commit, forecast)
  local level, wait, next, ends = b.level, 0, 0, 0
  if level + cost > burst then
    wait, commit = bucketTimeOf(b, level + cost - burst, period) - now, false
  elseif commit then
    level = level + cost
    b.level, b.rate, ends = level, rate, b.at + BUCKET_MARK_LIFE
    if forecast and level + cost > burst then next = bucketTimeOf(b, level + cost - burst, period) - now end
  end
  local full = level > 0 and bucketTimeOf(b, level, period)
  if commit then b.expires = full or b.at end
  return level, wait, full and full - now or 0, next, ends
end
