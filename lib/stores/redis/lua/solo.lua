-- A lock with one holder and no waiters is a string, "id token 1 permits label", that expires with its lease.
-- These shortcuts take its plainest cases and leave any other to the rules. They read with MGET, which unlike
-- GET raises no error when the lock is a hash.

local TOKEN_RANGE = 10000
local preparedTerms, expiry, afterId

local function acquireSolo(key, id, terms)
  if terms ~= preparedTerms then
    local lease, holder = match(terms, '^(%d+) %d+ (.*)')
    preparedTerms, expiry, afterId = terms, whole(now + lease), ' ' .. whole(nowMicros) .. ' 1 ' .. holder
  end
  return call('SET', key, id .. afterId, 'NX', 'PXAT', expiry) and nowMicros
end

local function renewSolo(key, fields)
  local id, token, permits, lease, label = match(fields, '^(%S+) (%d+) (%d+) (%d+) %d (.*)')
  local heldId, heldToken, heldPermits = match(call('MGET', key)[1] or '', '^(%S+) (%d+) 1 (%d+)')
  if heldId ~= id or heldPermits ~= permits then return nil end
  local expires = math.max(now + lease, call('PEXPIRETIME', key))
  if token ~= heldToken then
    -- The key's own expiry has to cover the tokens that the grant may go on to use.
    local raised = tonumber(token)
    if raised < tonumber(heldToken) or raised >= nowMicros or raised + TOKEN_RANGE > expires * 1000 then return nil end
    call('SET', key, id .. ' ' .. token .. ' 1 ' .. permits .. ' ' .. label, 'PXAT', whole(expires))
  elseif lease ~= '0' then
    -- Always a write, even if it changes nothing: WAIT covers only the writes of its own connection.
    call('PEXPIREAT', key, whole(expires))
  end
  return tonumber(heldToken)
end

-- For a grant that has gone on to later tokens than the stored one.
local function storedToken(value, fields)
  local id, token = match(value, '^(%S+ )(%d+) 1 ')
  token = id and fields:find(id, 1, true) == 1 and tonumber(token)
  return token and token < nowMicros and token or nil
end

-- Takes a run of releases in two commands, and answers those that were solo.
local function releaseSolos(first, last)
  local values, find = call('MGET', unpack(keys, first, last)), string.find
  local freed, seen, count = {}, {}, 0
  for i = first, last do
    local key, value = keys[i], values[i - first + 1]
    if value and not seen[key] and not opened[key] then
      replies[i] = find(value, operations[i], 1, true) == 1 and 1 or storedToken(value, operations[i])
    end
    if replies[i] then
      count = count + 1
      freed[count] = key
    end
    seen[key] = true
  end
  if count > 0 then call('DEL', unpack(freed)) end
end
