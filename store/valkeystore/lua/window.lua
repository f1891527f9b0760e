-- A fixed window has level used in the window that ends at the time at. A charge's
-- extra is 1 for a calendar: its period and term are then the length and the end
-- of the window that the caller expects.
open[WINDOW] = function(k) return openMeter(k, 0) end

-- Returns what is used in the present window, and when that ends.
local function presentWindow(w, calendar, period, ends)
  if now < w.at then return w.level, w.at end
  if calendar == 0 then return 0, now - now % period + period end
  if now >= ends or now < ends - period then fail(STALE, now) end
  return 0, ends
end

decide[WINDOW] = function(w, calendar, cost, quota, period, expected, commit, forecast)
  local used, ends = presentWindow(w, calendar, period, expected)
  local reset, room = ends - now, quota - used - cost
  if room < 0 then return used, reset, reset, 0, 0 end
  if not commit then return used, 0, reset, 0, 0 end
  w.level, w.at, w.expires = used + cost, ends, ends
  return used + cost, 0, reset, forecast and room < cost and reset or 0, ends
end
