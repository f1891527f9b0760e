-- ARGV[1] says what to read. A record is its ID, head and body.
local function record(id) return {id, redis.call('HGET', heads, id) or '', redis.call('HGET', bodies, id) or ''} end

if ARGV[1] == 'counts' then return redis.call('HGETALL', counts) end

if ARGV[1] == 'job' then -- by its ID: now, and the record if there is one
  if redis.call('HEXISTS', heads, ARGV[2]) == 0 then return {now} end
  return {now, record(ARGV[2])}
end

-- Dead letters: at most ARGV[3] after the member ARGV[2]. Each record is followed by
-- the time in its member, since its head may be unreadable.
local page, size = {}, 0
for i, member in ipairs(redis.call('ZRANGE', dead, '(' .. ARGV[2], '+', 'BYLEX', 'LIMIT', 0, ARGV[3])) do
  if size >= MAX_REPLY then break end
  page[i] = record(member:sub(9))
  page[i][4] = digits((struct.unpack('>I8', member)))
  size = size + #page[i][3]
end
return page
