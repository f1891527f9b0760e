-- A fixed window has level used in the window that ends at the time at. A charge's
-- extra is 1 for a calendar: its period and term are then the length and the end
-- of the window that the caller expects.
open[WINDOW] = function(k) return openMeter(k, 0) end

-- Returns the end of the present window, for a counter whose own has ended.
local function freshWindow(calendar, period, ends)
  if calendar == 0 then return now - now % period + period end
  if now >= ends or now < ends - period then fail(STALE, now) end
  return ends
end

decide[WINDOW] = function(w, calendar, cost, quota, period, expected, commit, forecast)
  local used, ends = w.level, w.at
  if now >= ends then used, ends = 0, freshWindow(calendar, period, expected) end
  local reset, room = ends - now, quota - used - cost
  if room < 0 then return used, reset, reset, 0, 0 end
  if not commit then return used, 0, reset, 0, 0 end
  w.level, w.at, w.expires = used + cost, ends, ends
  return used + cost, 0, reset, forecast and room < cost and reset or 0, ends
end
