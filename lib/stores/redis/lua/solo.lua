-- A lock with one holder and no waiters is a string, "id token 1 permits label", that expires with its lease.
-- Without a TTL it is the packed form of storage.lua, which has the deadline inside. That starts with an empty
-- entry named "id token 1 permits deadline", so that it too can be read without parsing JSON.
--
-- These shortcuts answer the plainest operations, and leave any other to the rules, with all that follow on its key.
-- So does a write that fails. They read with MGET, which unlike GET raises no error when the lock is a hash.
-- The code is one loop because Lua builds each function anew in every call, and most calls have one operation.

local keys, byte, find, try = KEYS, string.byte, string.find, redis.pcall
local ACQUIRE, ACQUIRE_ALIKE, RENEW, PLAIN_RELEASE = byte('aAnR', 1, 4)
-- Captures the id, the token, the permits and, without a TTL, the deadline.
local SOLO = withoutTtl and '^{"(%S+) (%d+) 1 (%d+) (%d+)"' or '^(%S+) (%d+) 1 (%d+) '

-- The form without a TTL. What it gives for `shared` saves work for another id on the same terms.
local pack = withoutTtl and function(id, shared, token, permits, expires, labelJson)
  shared = shared or {
    ' ' .. token .. ' 1 ' .. permits .. ' ' .. expires .. '":false,"lock":{"format":1,"top":"' .. token
      .. '","sweepAt":' .. expires .. ',"keepUntil":' .. expires .. ',"holders":1,"waiting":0,"permits":{"'
      .. permits .. '":1},"queue":{},"timed":{"first":"h:',
    '":{"permits":' .. permits .. ',"phase":"held","token":"' .. token .. '","since":' .. token:sub(1, -4)
      .. ',"expires":' .. expires .. ',"label":' .. labelJson .. '}}',
  }
  return '{"' .. id .. shared[1] .. id .. '","last":"h:' .. id .. '"}},"h:' .. id .. shared[2], shared
end

-- The next token comes from the clock, so the shortcuts are safe only once it has passed every known token.
local forRules = tokenFloor >= nowMicros and {}
local count, i = forRules and 0 or #keys, 1
local lease, shared

while i <= count do
  local kind, key, last = byte(kinds, i), keys[i], i

  if kind == ACQUIRE or kind == ACQUIRE_ALIKE then
    local id, value = operations[i], nil
    if kind == ACQUIRE then
      local permits, label
      id, lease, permits, label = match(id, '^(%S+) (%d+) %d+ %a* %d* (%d+) (.*)')
      if withoutTtl then
        value, shared = pack(id, nil, whole(nowMicros), permits, whole(now + lease), cjson.encode(label))
      else
        shared = ' ' .. whole(nowMicros) .. ' 1 ' .. permits .. ' ' .. label
      end
    end
    if not (forRules and forRules[key]) then
      local set
      if withoutTtl then
        set = try('SET', key, value or pack(id, shared), 'NX')
      else
        set = try('SET', key, id .. shared, 'NX', 'PX', lease)
      end
      if set and set.ok then replies[i] = nowMicros end
    end

  elseif kind == PLAIN_RELEASE then
    -- A run of releases takes two commands. But in a slot that is being migrated, a script cannot touch a key again
    -- once it has deleted it, so in a Cluster the run must end the batch.
    last = (find(kinds, '[^R]', i) or count + 1) - 1
    local values = (last == count or not clustered) and call('MGET', unpack(keys, i, last)) or {}
    local freed, freedCount, seen = {}, 0, last > i and {}
    for j = i, last do
      local name, value, fields = keys[j], values[j - i + 1], operations[j]
      if value and not (seen and seen[name]) and not (forRules and forRules[name]) then
        local start, stop = find(value, fields, 1, true)
        local reply
        if start == 1 then
          reply = 1
        elseif start == 3 and withoutTtl then
          reply = tonumber(match(value, '^1 %d+ (%d+)"', stop + 1) or 0) >= now and 1
        else
          -- The grant may have gone on to later tokens than the stored one.
          local id, token, _, expires = match(value, SOLO)
          token = id and find(fields, id .. ' ', 1, true) == 1 and tonumber(token)
          reply = token and token < nowMicros and tonumber(expires or now) >= now and token
        end
        if reply then
          freedCount = freedCount + 1
          replies[j], freed[freedCount] = reply, name
        end
      end
      if seen then seen[name] = true end
    end
    if freedCount > 0 and type(try('DEL', unpack(freed))) == 'table' then
      for j = i, last do replies[j] = nil end
    end

  elseif kind == RENEW and not (forRules and forRules[key]) then
    --#include solo-renew.lua
    replies[i] = renewSolo(key, operations[i])
  end

  for j = i, last do
    if not replies[j] then
      forRules = forRules or {}
      forRules[keys[j]] = true
    end
  end
  i = last + 1
end
