-- A sliding log is a row of entries, each the time when it ends and the running
-- sum of costs, so what is used and when enough of it ends are found by search.
-- Sums wrap around at 2^52: only their differences are read.
--
-- Entries are counted from 0 and packed in blocks. The newest block follows the
-- header in the counter's string, so a short log is one key. The older blocks are
-- a list, of which the header says: how many are stored, the first entry that is
-- live, and base, the sum before that. A charge's extra is the list's place among
-- the keys, and its term the resolution.
local LOG_HEADER, LOG_HEADER_SIZE, ENTRY_SIZE, BLOCK = '<BddBI4dd', 38, 16, 16
local WRAP, MAX_LOG_ENTRIES = 4503599627370496, 100000

-- Brings the list in step: it must hold the blocks from oldest up to newest.
local function writeList(g, oldest, newest, expiry, extended)
  local stored, list = g.stored, KEYS[strings + g.list]
  if oldest >= stored or oldest == newest then
    redis.call('DEL', list)
  else
    for b in pairs(g.edited or {}) do
      if b >= oldest and b < stored then redis.call('LSET', list, b, g[b]) end
    end
    if oldest > 0 then redis.call('LTRIM', list, oldest, -1) end
  end
  for b = math.max(oldest, stored), newest - 1, 1000 do
    redis.call('RPUSH', list, unpack(g, b, math.min(b + 999, newest - 1)))
  end
  if newest > oldest and (extended or newest > stored) then redis.call('PEXPIREAT', list, expiry) end
end

local function encodeLog(g, expiry, extended)
  local first, last, oldest, newest, tail = g.first, g.count - 1, 0, 0, ''
  if first <= last then
    oldest, newest = (first - first % BLOCK) / BLOCK, (last - last % BLOCK) / BLOCK
    first, tail = first % BLOCK, g[newest]
  else
    first = 0
  end
  if newest > oldest or g.stored > 0 or g.replaced then writeList(g, oldest, newest, expiry, extended) end
  return pack(LOG_HEADER, VERSION, g.at, g.base, first, newest - oldest, g.epoch, g.keep) .. tail
end

-- g[b] is block b, once it has been read.
local function newLog(list, at, epoch, keep)
  return {
    list = list, at = at, epoch = epoch, keep = keep, encode = encodeLog, expires = false,
    stored = 0, first = 0, count = 0, base = 0,
    sum = 0, ends = LONG_AGO, -- of the newest entry
  }
end

-- Returns block b, or false if the list is gone.
local function logBlock(g, b)
  if g[b] then return g[b] end
  local list = KEYS[strings + g.list]
  local block = redis.pcall('LINDEX', list, b)
  if block == false and b == 0 then return false end
  if type(block) ~= 'string' or #block ~= BLOCK * ENTRY_SIZE then fail(FORMAT, list) end
  g[b] = block
  return block
end

-- Returns the end and the running sum of entry i.
local function logEntry(g, i)
  local within = i % BLOCK
  local b = (i - within) / BLOCK
  return read('<dd', g[b] or logBlock(g, b), within * ENTRY_SIZE + 1)
end

-- Returns the first live entry that ends after a time, or else by which an amount
-- has been used. There must be one. Its steps double from the oldest entry, where
-- the answer nearly always is.
local function logSearch(g, time, amount)
  local low, high, step = g.first, g.count - 1, 1
  while low < high do
    local i = math.min(low + step - 1, math.floor((low + high) / 2))
    local ends, sum = logEntry(g, i)
    if time and ends > time or amount and (sum - g.base) % WRAP >= amount then
      high = i
    else
      low, step = i + 1, step * 2
    end
  end
  return low
end

local function checkList(g)
  local list = KEYS[strings + g.list]
  if type(redis.pcall('LLEN', list)) ~= 'number' then fail(FORMAT, list) end
end

open[LOG] = function(k, list)
  local g, value = newLog(list, now, 0, LONG_AGO), values[k]
  if value then
    local size = #value - LOG_HEADER_SIZE
    if size < 0 or size % ENTRY_SIZE ~= 0 or size > BLOCK * ENTRY_SIZE or string.byte(value) ~= VERSION then fail(FORMAT, KEYS[k]) end
    local _, at
    _, at, g.base, g.first, g.stored, g.epoch, g.keep = read(LOG_HEADER, value)
    if at > now then g.at = at end
    -- If the list was evicted, its costs pass to the oldest entry that is left.
    if g.stored > 0 and not logBlock(g, 0) then g.stored, g.first = 0, 0 end
    g[g.stored], g.count, g.sum = sub(value, LOG_HEADER_SIZE + 1), g.stored * BLOCK + size / ENTRY_SIZE, g.base
    if size > 0 then g.ends, g.sum = read('<dd', value, #value - ENTRY_SIZE + 1) end

    if g.ends <= g.at then
      g.first, g.base = g.count, g.sum
    elseif logEntry(g, g.first) <= g.at then
      local live = logSearch(g, g.at)
      _, g.base = logEntry(g, live - 1)
      g.first = live
    end
  end
  states[k] = g
  return g
end

local function logUntil(at, period, resolution)
  return (resolution > 0 and at + -at % resolution or at) + period
end

local function logPush(g, ends, cost)
  local count, live = g.count, g.count - g.first
  local room = MAX_USED - (g.sum - g.base) % WRAP
  local sum = (g.sum + (cost < room and cost or room)) % WRAP
  if live > 0 and (live >= MAX_LOG_ENTRIES or g.ends == ends) then count = count - 1 end
  local within = count % BLOCK
  local b, entry = (count - within) / BLOCK, pack('<dd', ends, sum)
  if within > 0 then entry = (count < g.count and sub(g[b], 1, within * ENTRY_SIZE) or g[b]) .. entry end
  g[b], g.count, g.sum, g.ends = entry, count + 1, sum, ends
end

-- Returns the time until n of what is used will have ended.
local function logWait(g, n)
  if n <= 0 then return 0 end
  return logEntry(g, logSearch(g, nil, n)) - now
end

decide[LOG] = function(g, _, cost, quota, period, resolution, commit, forecast)
  if g.count == BLOCK and g.stored == 0 then checkList(g) end -- the next entry starts the list
  local used, next, ends = (g.sum - g.base) % WRAP, 0, 0
  local wait = used + cost > quota and logWait(g, used + cost - quota) or 0
  if wait == 0 and commit then
    ends, used = logUntil(g.at, period, resolution), used + cost
    logPush(g, ends, cost)
    g.expires = ends
    if forecast then next = logWait(g, used + cost - quota) end
    if cost > 0 then return used, 0, ends - now, next, ends end
  end
  -- The newest entry is the last to count, unless its cost is 0.
  if used > 0 and g.count - g.first > 1 and select(2, logEntry(g, g.count - 2)) ~= g.sum then
    return used, wait, g.ends - now, next, ends
  end
  return used, wait, logWait(g, used), next, ends
end
