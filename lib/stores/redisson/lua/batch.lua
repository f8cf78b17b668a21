#!lua flags=allow-oom
-- Applies a batch of operations to locks that Redisson's RLock shares. Arguments and replies are those of the
-- Redis store's batch.lua, and so are the rules, except:
--
-- KEYS[i]           the RLock's hash, or the record, of operation i
-- KEYS[count + i]   our own state of that lock: tokens, labels and the queue, which Redisson never sees
-- ARGV[5]           how the names of our own keys start

local call, match = redis.call, string.match
local count, kinds, operations = #KEYS / 2, ARGV[1], cjson.decode(ARGV[2])
local tokenFloor, channelPrefix, ownPrefix = tonumber(ARGV[3]), ARGV[4], ARGV[5]

local time = call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local now = math.floor(nowMicros / 1000)

-- Lua would print only 14 digits.
local function whole(number)
  return string.format('%d', number)
end

--#include ../../redis/lua/state.lua
--#include ../../redis/lua/rules.lua
--#include ../../redis/lua/record.lua
--#include rlock.lua
--#include shared-lock.lua

local replies, terms = {}
for i = 1, count do
  local kind, fields = kinds:sub(i, i), operations[i]
  if kind == 'a' then fields, terms = match(fields, '^(%S+) (.*)') end
  local ok, outcome
  if kind == 'j' then
    ok, outcome = pcall(advance, KEYS[i], fields)
  else
    ok, outcome = pcall(applyShared, KEYS[i], KEYS[count + i], kind, fields, terms)
  end
  replies[i] = ok and outcome or type(outcome) == 'table' and outcome.err or tostring(outcome)
  -- In a slot that is moving, a key that an earlier operation deleted is out of reach. The client asks again.
  if not ok and kind:lower() == 'a' and replies[i]:find('non local key', 1, true) then replies[i] = 0 end
end
return replies
