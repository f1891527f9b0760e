local answers, answered, following = {}, 0, position

local function run()
  local size = #request
  while following <= size do
    position = following
    local code, flags, count, length = read(HEADER, request, position)
    following = position + length
    answers[answered + 1] = code == 0 and '' or operations[code](flags, count, following)
    answered = answered + 1
  end
end

while true do
  local finished, fault = pcall(run)
  if finished then break end
  if not failure then error(fault, 0) end
  answered = answered + 1
  answers[answered], failure = failure, nil
end

-- Expiry only collects garbage. It is rounded up to a second, so that most keys
-- of a batch share its text.
local call, second, expiry = redis.call, nil, nil
for k = 1, strings do
  local state = states[k]
  local expires = state and state.expires
  if expires then
    if expires < state.keep then expires = state.keep end
    if expires < now then expires = now end
    expires = clock + (expires - now)
    expires = expires - expires % 1e6 + 1e6
    if expires ~= second then second, expiry = expires, string.format('%d', expires / 1000 + pad) end
    call('SET', KEYS[k], state:encode(expiry), 'PXAT', expiry)
  end
end

return answers
