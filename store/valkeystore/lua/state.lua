-- states[k] is values[k] decoded. It is written back, by its encode, if it gets
-- an expires. keep is the time until which the key is known to last. A counter
-- also has its epoch.
local states = {}

-- By algorithm: open(k, extra, period) returns a counter's state, and
-- decide(state, extra, cost, quota, period, term, commit, forecast) takes a
-- charge if it fits and commit is set. It returns used, wait, reset, next, until.
local open, decide = {false, false, false, false, false}, {false, false, false, false, false}
local operations = {}
local position = FIRST -- of the operation under way

-- fail ends one operation, and no other.
local failure
local function fail(status, detail)
  failure = {status, detail}
  error('failed')
end
