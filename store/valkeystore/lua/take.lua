-- A take's answer is used, wait, reset, next, until and epoch for each charge, and
-- then the owner's ID if it shares an earlier attempt's charge.

-- Returns the wait of the charge at an offset, and its result unless brief is set.
-- A retry only reports the counters whose charge it shares.
local function ask(offset, commit, forecast, retry, brief)
  local algorithm, k, extra, cost, quota, period, term = read(CHARGE, request, offset)
  local state = states[k] or open[algorithm](k, extra, period)
  local shared = retry and refundable(algorithm)
  if shared then cost, commit = 0, false end
  local used, wait, reset, next, ends = decide[algorithm](state, extra, cost, quota, period, term, commit, forecast)
  if shared then wait = 0 end
  if brief then return wait end
  return wait, pack(RESULT, used, wait, reset, next, ends, commit and wait == 0 and state.epoch or 0)
end

operations[TAKE] = function(flags, count)
  local first, admit, forecast = position + HEADER_SIZE, flags % 2 < PEEK, flags % 4 >= FORECAST
  if count == 1 and flags < IDEMPOTENT then
    local _, result = ask(first, admit, forecast)
    return result
  end

  local record, earlier
  if flags >= IDEMPOTENT then record, earlier = recall(first, count) end

  -- The last charge is taken only if all the others fit, and they only if it was.
  for i = 0, count - 2 do
    admit = ask(first + i * CHARGE_SIZE, false, false, earlier, true) == 0 and admit
  end
  local wait, last = ask(first + (count - 1) * CHARGE_SIZE, admit, forecast, earlier)
  admit = admit and wait == 0
  local results = {}
  for i = 1, count - 1 do
    wait, results[i] = ask(first + (i - 1) * CHARGE_SIZE, admit, forecast, earlier)
  end
  results[count] = last

  if record and admit then remember(record, earlier, first, results) end
  return table.concat(results)
end
