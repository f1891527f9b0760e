-- Returns the quotient and remainder of (a*b + c) / d, exactly. A quotient beyond
-- every bound of the store's saturates.
local function mulAddDiv(a, b, c, d)
  local n = a * b + c
  if n < 8e15 then
    local rest = n % d
    return (n - rest) / d, rest
  end

  local quotient = math.floor(a * b / d)
  if quotient > 4.5e15 then return 4.5e15, 0 end

  -- Dekker's product: x*y as the nearest double and what that leaves over. Each
  -- factor is split into halves, whose products fit in a double.
  local function product(x, y)
    local xs, ys = x * 134217729, y * 134217729
    local xHigh, yHigh = xs - (xs - x), ys - (ys - y)
    local xLow, yLow, nearest = x - xHigh, y - yHigh, x * y
    return nearest, xHigh * yHigh - nearest + xHigh * yLow + xLow * yHigh + xLow * yLow
  end

  -- The quotient is off by 2 at most, so what it leaves is small enough to be exact.
  local whole, wholeOver = product(a, b)
  local part, partOver = product(quotient, d)
  n = (whole - part) + (wholeOver - partOver) + c
  local rest = n % d
  return quotient + (n - rest) / d, rest
end

-- Returns when a token bucket will have n more tokens, for n > 0.
local function refilledAt(n, period, at, rate, credit)
  if rate < 0 then
    return at - at % period + math.min(math.ceil(n / -rate) * period, MAX_WAIT + period)
  end
  local span = mulAddDiv(n - 1, period, period - credit + rate - 1, rate)
  return at + (span < MAX_WAIT and span or MAX_WAIT)
end
