-- A lock with one holder and no waiters is a string, "id token 1 permits label", that expires with its lease.
-- Without a TTL it is the packed form of storage.lua, which has the deadline inside. That starts with an empty
-- entry named "id token 1 permits deadline", so that it too can be read without parsing JSON.
--
-- These shortcuts take the plainest cases and leave any other to the rules. They read with MGET, which unlike GET
-- raises no error when the lock is a hash.

-- Gives the token, the permits and, without a TTL, the deadline, if `id` is the only holder.
local function readSolo(value, id)
  local pattern = withoutTtl and '^{"(%S+) (%d+) 1 (%d+) (%d+)"' or '^(%S+) (%d+) 1 (%d+) '
  local holder, token, permits, expires = match(value or '', pattern)
  expires = expires and tonumber(expires)
  if holder == id and (expires or now) >= now then return token, permits, expires end
end

-- The form without a TTL, as the two pieces of text that do not depend on the id.
local function packSolo(token, permits, expires, labelJson)
  expires = whole(expires)
  return ' ' .. token .. ' 1 ' .. permits .. ' ' .. expires .. '":false,"lock":{"format":1,"top":"' .. token
    .. '","sweepAt":' .. expires .. ',"keepUntil":' .. expires .. ',"holders":1,"waiting":0,"permits":{"' .. permits
    .. '":1},"queue":{},"timed":{"first":"h:',
    '":{"permits":' .. permits .. ',"phase":"held","token":"' .. token .. '","since":' .. token:sub(1, -4)
    .. ',"expires":' .. expires .. ',"label":' .. labelJson .. '}}'
end

local function packedFor(id, head, tail)
  return '{"' .. id .. head .. id .. '","last":"h:' .. id .. '"}},"h:' .. id .. tail
end

local preparedTerms, lease, head, tail

local function acquireSolo(key, id, terms)
  if terms ~= preparedTerms then
    local permits, label
    preparedTerms, lease, permits, label = terms, match(terms, '^(%d+) %d+ %a* %d* (%d+) (.*)')
    if withoutTtl then
      head, tail = packSolo(whole(nowMicros), permits, now + lease, cjson.encode(label))
    else
      tail = ' ' .. whole(nowMicros) .. ' 1 ' .. permits .. ' ' .. label
    end
  end
  if withoutTtl then return write('SET', key, packedFor(id, head, tail), 'NX') and nowMicros end
  return write('SET', key, id .. tail, 'NX', 'PX', lease) and nowMicros
end

local function renewSolo(key, fields)
  local id, token, permits, lease, label = match(fields, '^(%S+) (%d+) (%d+) (%d+) %d (.*)')
  local value = call('MGET', key)[1]
  local heldToken, heldPermits, expires = readSolo(value, id)
  if heldPermits ~= permits then return nil end
  local raises = token ~= heldToken
  if not raises and lease == '0' then return tonumber(token) end

  expires = math.max(now + lease, expires or expiryOf(key))
  if raises then
    -- The key's own life has to cover the tokens that the grant may go on to use.
    local raised = tonumber(token)
    if raised < tonumber(heldToken) or raised >= nowMicros or raised + TOKEN_RANGE > expires * 1000 then return nil end
  end
  -- Always a write, even if it changes nothing: WAIT covers only the writes of its own connection.
  if withoutTtl then
    local labelJson = raises and cjson.encode(label) or match(value, '"label":(.*)}}$')
    write('SET', key, packedFor(id, packSolo(token, permits, expires, labelJson)))
  else
    if raises then write('SET', key, id .. ' ' .. token .. ' 1 ' .. permits .. ' ' .. label, 'KEEPTTL') end
    if lease ~= '0' then write('PEXPIREAT', key, whole(expires)) end
  end
  return tonumber(heldToken)
end

-- The reply to a release, if it ends a solo lock.
local function endsSolo(value, fields)
  local found = string.find(value, fields, 1, true)
  if found == 1 then return 1 end
  if found == 3 and withoutTtl then return tonumber(match(value, '^{"%S+ %d+ 1 %d+ (%d+)"') or 0) >= now and 1 end
  -- The grant may have gone on to later tokens than the stored one.
  local token = tonumber(readSolo(value, match(fields, '^%S+')) or nowMicros)
  return token < nowMicros and token
end

-- Takes a run of releases in two commands, and answers those that were solo.
local function releaseSolos(first, last)
  local values, freed, seen, count = call('MGET', unpack(keys, first, last)), {}, {}, 0
  for i = first, last do
    local key, value = keys[i], values[i - first + 1]
    local reply = value and not seen[key] and not opened[key] and endsSolo(value, operations[i])
    if reply then
      count = count + 1
      replies[i], freed[count] = reply, key
    end
    seen[key] = true
  end
  if count > 0 then write('DEL', unpack(freed)) end
end
