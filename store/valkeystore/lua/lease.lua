-- A concurrency counter is a header and its leases, in order of when they lapse.
-- Each is an admission's ID, its cost and that time. They stay packed in one
-- string, which is searched and spliced rather than decoded.
local LEASE_HEADER, LEASE_HEADER_SIZE, LEASE_SIZE = '<Bdddd', 33, 24

local function encodeLeases(set)
  return pack(LEASE_HEADER, VERSION, set.at, set.used, set.epoch, set.keep) .. set.leases
end

-- Returns the cost and the end of the lease that follows offset bytes.
local function leaseAt(leases, offset)
  return read('<dd', leases, offset + 9)
end

local function lastLapse(set)
  if set.leases == '' then return set.at end
  return (select(2, leaseAt(set.leases, #set.leases - LEASE_SIZE)))
end

open[LEASE] = function(k)
  local set, value = {at = now, used = 0, leases = '', epoch = 0, keep = LONG_AGO, expires = false, encode = encodeLeases}, values[k]
  if value then
    local size = #value - LEASE_HEADER_SIZE
    if size < 0 or size % LEASE_SIZE ~= 0 or string.byte(value) ~= VERSION then fail(FORMAT, KEYS[k]) end
    local _, at
    _, at, set.used, set.epoch, set.keep = read(LEASE_HEADER, value)
    set.at = math.max(at, now)
    local offset = LEASE_HEADER_SIZE
    while offset < #value do
      local cost, ends = leaseAt(value, offset)
      if ends > set.at then break end
      set.used, offset = set.used - cost, offset + LEASE_SIZE
    end
    set.leases = sub(value, offset + 1)
  end
  states[k] = set
  return set
end

-- Gives the operation's admission a lease, and returns when it lapses.
local function grant(set, cost, period)
  local ends, leases = set.at + period, set.leases
  if cost > 0 then
    local offset = #leases
    while offset > 0 and select(2, leaseAt(leases, offset - LEASE_SIZE)) > ends do offset = offset - LEASE_SIZE end
    local before = offset == #leases and leases or sub(leases, 1, offset)
    set.leases = before .. sub(request, position + 7, position + 14) .. pack('<dd', cost, ends) .. sub(leases, offset + 1)
    set.used = set.used + cost
  end
  set.expires = lastLapse(set)
  return ends
end

-- Ends the lease of the operation's admission, and returns its cost if it had one.
local function revoke(set)
  local id, found = sub(request, position + 7, position + 14), 0
  repeat
    found = string.find(set.leases, id, found + 1, true)
    if not found then return nil end
  until found % LEASE_SIZE == 1
  local cost = leaseAt(set.leases, found - 1)
  set.leases, set.used = sub(set.leases, 1, found - 1) .. sub(set.leases, found + LEASE_SIZE), set.used - cost
  set.expires = lastLapse(set)
  return cost
end

-- Returns the time until n places will have lapsed.
local function leaseWait(set, n)
  local offset = 0
  while n > 0 do
    local cost, ends = leaseAt(set.leases, offset)
    if cost >= n then return ends - now end
    n, offset = n - cost, offset + LEASE_SIZE
  end
  return 0
end

decide[LEASE] = function(set, _, cost, quota, period, _, commit, forecast)
  local wait, next, ends = leaseWait(set, set.used + cost - quota), 0, 0
  if wait == 0 and commit then
    ends = grant(set, cost, period)
    if forecast then next = leaseWait(set, set.used + cost - quota) end
  end
  return set.used, wait, set.used > 0 and lastLapse(set) - now or 0, next, ends
end

local function endLeases(count, renew)
  local answer = ''
  for i = 0, count - 1 do
    local _, k, _, _, _, period = read(CHARGE, request, position + HEADER_SIZE + i * CHARGE_SIZE)
    local set = states[k] or open[LEASE](k)
    local cost = revoke(set)
    if cost then answer = 'held' end
    if cost and renew then grant(set, cost, period) end
  end
  return answer
end

operations[RENEW] = function(_, count) return endLeases(count, true) end
operations[RELEASE] = function(_, count) return endLeases(count, false) end
