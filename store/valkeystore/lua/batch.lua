-- A batch of operations. Every key is read once, here. Operations change only
-- the decoded states, and run.lua writes each once at the end, because a script
-- that fails is not rolled back.
--
-- ARGV[1] is the number of KEYS that are strings, then each operation:
--   header   code, flags, number of charges, size in bytes, admission ID
--   charges  algorithm, key, extra, cost, quota, period, term
--   whatever else that operation needs
-- extra and term differ by algorithm. Times are in microseconds. Every number is
-- a whole one below 2^53, packed as a double: text would keep only 14 digits.
local pack, read, sub = struct.pack, struct.unpack, string.sub

local HEADER, HEADER_SIZE, CHARGE, CHARGE_SIZE = '<BBBI4', 15, '<BHHdddd', 37
local TAKE, SETTLE, RENEW, RELEASE, RESET, BACKFILL, SWAP = 1, 2, 3, 4, 5, 6, 7
local FORMAT, CONFLICT, STALE, AHEAD = 1, 2, 3, 4
local BUCKET, LEAKY, WINDOW, LOG, LEASE = 1, 2, 3, 4, 5

local VERSION = 1 -- the first byte of every stored string
local MAX_USED, MAX_WAIT, MAX_LATE, BUCKET_MARK_LIFE = 4e15, 31536e11, 1e4, 864e8
local RECORD_GRACE = 36e8 -- a record outlives what it guards, even on a clock that steps back
local LONG_AGO = -2 ^ 60

local request = ARGV[1]
local strings = read('<H', request)
local position = 3 -- of the operation under way

local values = redis.call('MGET', unpack(KEYS, 1, strings))

-- MGET gives nothing for a key of another type, which SET would then destroy.
do
  local absent
  for k = 1, strings do
    if not values[k] then
      absent = absent or {}
      absent[#absent + 1] = KEYS[k]
    end
  end
  if absent and redis.call('EXISTS', unpack(absent)) > 0 then
    for k = 1, strings do
      if not values[k] and redis.call('EXISTS', KEYS[k]) > 0 then values[k] = '' end
    end
  end
end

-- states[k] is values[k] decoded. It is written back, by its encode, if it gets
-- an expires. A counter also has its epoch, which it must keep until the time keep.
local states = {}

-- By algorithm: open(k, extra, period) returns a counter's state, and
-- decide(state, extra, cost, quota, period, term, commit, forecast) takes a
-- charge if it fits and commit is set. It returns used, wait, reset, next, until.
local open, decide = {}, {}
local operations = {}

-- fail ends one operation, and no other.
local failure
local function fail(status, detail)
  failure = {status, detail}
  error('failed')
end
