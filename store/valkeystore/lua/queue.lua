-- What the queue's scripts share. queue.go describes the keys, and package
-- jobrecord the bytes of a head.
local heads, bodies, dead, expiring, counts, fence = unpack(KEYS, 1, 6)
local SHARED_KEYS = 6

local VERSION, HEAD_SIZE = 1, 38
local PENDING, RUNNING, DEAD = 1, 2, 3 -- the states above these expire
local MAX_REPLY = 4 * 1024 * 1024      -- bytes after which a reply takes no more records

local function readable(head) return #head > HEAD_SIZE and head:byte(1) == VERSION end
local function stateOf(head) return head:byte(2) end
local function dueOf(head) return (struct.unpack('>I8', head, 3)) end
local function revisionOf(head) return head:sub(19, 26) end
local function forgotten(head) return stateOf(head) > DEAD and dueOf(head) <= now end
local function digits(n) return string.format('%d', n) end

local function count(head, change)
  if stateOf(head) <= DEAD then
    local field = head:sub(2, 2) .. head:sub(HEAD_SIZE + 1)
    if redis.call('HINCRBY', counts, field, change) <= 0 then redis.call('HDEL', counts, field) end
  end
end

-- index returns the sorted set that lists a record, with its member and score.
-- due is the set for the record's name.
local function index(id, head, due)
  local state = stateOf(head)
  if state == DEAD then return dead, head:sub(3, 10) .. id, '0' end
  return state > DEAD and expiring or due, id, digits(dueOf(head))
end

-- setHead replaces the head old, which may be false.
local function setHead(id, old, head, due)
  if old then
    local key, member = index(id, old, due)
    redis.call('ZREM', key, member)
    count(old, -1)
  end
  redis.call('HSET', heads, id, head)
  local key, member, score = index(id, head, due)
  redis.call('ZADD', key, score, member)
  count(head, 1)
end

-- A script that fails is not rolled back, so a key of the wrong type must fail
-- it before its first write.
local function checkTypes()
  for _, key in ipairs(KEYS) do
    if key == heads or key == bodies or key == counts then
      redis.call('HLEN', key)
    elseif key ~= fence then
      redis.call('ZCARD', key)
    end
  end
end

-- forget frees up to most expired records.
local function forget(most)
  for _, id in ipairs(redis.call('ZRANGE', expiring, '-inf', digits(now), 'BYSCORE', 'LIMIT', 0, most)) do
    redis.call('HDEL', heads, id)
    redis.call('HDEL', bodies, id)
    redis.call('ZREM', expiring, id)
  end
end
