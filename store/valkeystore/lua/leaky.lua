-- A leaky bucket is next due at the time level, which is credit/rate of a
-- microsecond later than exact. It was last written at the time at. A charge's
-- term is how late its caller may be and still be dated at the due time.
open[LEAKY] = function(k) return openMeter(k, LONG_AGO) end

decide[LEAKY] = function(b, _, cost, rate, period, late, commit, forecast)
  local at, due, credit = math.max(b.at, now), b.level, b.credit
  if at < due then return 0, due - now, due - now, 0, 0 end
  if not commit then return 0, 0, 0, 0, 0 end

  if at - due > late then due, credit = at, 0 end
  if rate ~= b.rate then credit = 0 end
  local span, rest = mulAddDiv(cost, period, rate - 1 - credit, rate)
  if span >= MAX_WAIT then span, rest = MAX_WAIT, rate - 1 end
  due = due + span
  b.level, b.credit, b.at, b.rate, b.expires = due, rate - 1 - rest, at, rate, math.max(due, at) + MAX_LATE

  local reset = due > at and due - now or 0
  return 0, 0, reset, forecast and reset or 0, due
end
