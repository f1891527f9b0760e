-- Only token buckets, windows and logs are shared by retries and settled.
local function refundable(algorithm) return algorithm ~= LEAKY and algorithm ~= LEASE end

-- Reports whether a charge on a token bucket, window or log still counts.
local function acts(algorithm, state, ends, epoch)
  if state.epoch > epoch then return false end
  if algorithm == WINDOW then return state.at == ends and now < ends end
  return state.at < ends
end
