-- Redisson's side of a lock: a hash that exists while the lock is held, with a field for the holder and its
-- count of entries as the value. Redisson's fields are "<uuid>:<thread>", and ours "nest1:<id>".
-- The thread is negative for the holds of Redisson's asynchronous and reactive calls.

local OUR_FIELD, MOST_FIELDS = 'nest1:', 64
-- Redisson reads this as the number 0, its unlock message. Our subscribers know from the spelling that they need
-- not all ask again, since the next waiter gets a hint.
local UNLOCKED = '00'

-- Gives the set of fields, or nil if the name holds something other than an RLock.
local function readHash(name)
  if name:sub(1, #ownPrefix) == ownPrefix then return nil end
  local form, fields = call('TYPE', name).ok, {}
  if form == 'none' then return fields end
  if form ~= 'hash' or call('HLEN', name) > MOST_FIELDS then return nil end
  for _, field in ipairs(call('HKEYS', name)) do
    if not field:find('^%x+%-[%x-]+:%-?%d+$') and field:sub(1, #OUR_FIELD) ~= OUR_FIELD then return nil end
    fields[field] = true
  end
  return fields
end

-- Wakes Redisson's waiters, and gives whether there are any. pcall, because an ACL may deny the channel.
local function announce(name)
  local channel = 'redisson_lock__channel:' .. (name:find('{', 1, true) and name or '{' .. name .. '}')
  -- In a Cluster, Redisson listens to the sharded channel.
  local sharded = redis.pcall('SPUBLISH', channel, UNLOCKED)
  redis.pcall('PUBLISH', channel, UNLOCKED)
  -- The count that PUBLISH gives would include our own pattern subscribers.
  local plain = redis.pcall('PUBSUB', 'NUMSUB', channel)[2] or 0
  return plain > 0 or (type(sharded) == 'number' and sharded > 0)
end
