-- A sliding log is a row of entries, each the time when it ends and the running
-- sum of costs, so what is used and when enough of it ends are found by search.
-- Sums wrap around at 2^52: only their differences are read.
--
-- Entries are counted from 0 and packed in blocks. The newest block follows the
-- header in the counter's string, so a short log is one key. The older blocks are
-- a list, of which the header says: how many are stored, the first entry that is
-- live, and base, the sum before that. A charge's extra is the list's place among
-- the keys, and its term the resolution. An entry is checked only when it is read.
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
local function newLog(k, list, at, epoch, keep)
  return {
    key = k, list = list, at = at, epoch = epoch, keep = keep, encode = encodeLog, expires = false,
    stored = 0, first = 0, count = 0, base = 0,
    sum = 0, ends = LONG_AGO, -- of the newest entry
  }
end

local function rejectBlock(g, b) reject(g.key, b < g.stored and KEYS[strings + g.list]) end

-- Returns how many blocks the list has.
local function listLength(g)
  local list = KEYS[strings + g.list]
  local length = redis.pcall('LLEN', list)
  if type(length) ~= 'number' then reject(g.key, list) end
  return length
end

local function logBlock(g, b)
  if g[b] then return g[b] end
  local block = redis.pcall('LINDEX', KEYS[strings + g.list], b)
  if type(block) ~= 'string' or #block ~= BLOCK * ENTRY_SIZE then rejectBlock(g, b) end
  g[b] = block
  return block
end

-- Returns the end and the running sum of entry i.
local function logEntry(g, i)
  local within = i % BLOCK
  local b = (i - within) / BLOCK
  local ends, sum = read('<dd', g[b] or logBlock(g, b), within * ENTRY_SIZE + 1)
  if not (ends >= LONG_AGO and ends <= g.ends and sum >= 0 and sum < WRAP) then rejectBlock(g, b) end
  return ends, sum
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

open[LOG] = function(k, list)
  local g, value = newLog(k, list, now, 0, LONG_AGO), values[k]
  if value then
    local size = #value - LOG_HEADER_SIZE
    if size < 0 or size % ENTRY_SIZE ~= 0 or size > BLOCK * ENTRY_SIZE or string.byte(value) ~= VERSION then reject(k) end
    local _, at, base, first, stored, epoch, keep = read(LOG_HEADER, value)
    local ends, sum = LONG_AGO, base
    if size > 0 then ends, sum = read('<dd', value, #value - ENTRY_SIZE + 1) end
    if not (at >= LONG_AGO and at <= FAR_AHEAD and ends >= LONG_AGO and ends <= FAR_AHEAD
        and base >= 0 and base < WRAP and sum >= 0 and sum < WRAP
        and epoch >= 0 and epoch <= FAR_AHEAD and keep >= LONG_AGO and keep <= FAR_AHEAD) then
      reject(k)
    end
    if stored > 0 then
      if first >= BLOCK or size == 0 then reject(k) end
      local length = listLength(g)
      if length == 0 then
        stored, first = 0, 0 -- it was evicted, and its costs pass to the oldest entry that is left
      elseif length ~= stored then
        reject(k, KEYS[strings + list])
      end
    elseif first > 0 and first * ENTRY_SIZE >= size then
      reject(k)
    end
    if at > now then g.at = at end
    g.base, g.first, g.stored, g.epoch, g.keep, g.ends, g.sum = base, first, stored, epoch, keep, ends, sum
    g[stored], g.count = sub(value, LOG_HEADER_SIZE + 1), stored * BLOCK + size / ENTRY_SIZE

    if g.ends <= g.at then
      g.first, g.base = g.count, g.sum
    elseif logEntry(g, g.first) <= g.at then
      local live = logSearch(g, g.at)
      _, g.base = logEntry(g, live - 1)
      g.first = live
    end
    if (sum - g.base) % WRAP > MAX_USED then reject(k) end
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
  local ends = logEntry(g, logSearch(g, nil, n))
  if ends <= g.at then reject(g.key) end -- the entries are out of order
  return ends - now
end

decide[LOG] = function(g, _, cost, quota, period, resolution, commit, forecast)
  if g.count == BLOCK and g.stored == 0 then listLength(g) end -- the next entry starts the list, so check its type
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
