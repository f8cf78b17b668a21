-- Applies a batch of operations to locks that Redisson's RLock shares. Arguments and replies are those of the
-- Redis store's batch.lua, and so are the rules, except:
--
-- KEYS[i]           the RLock's hash, or the record, of operation i
-- KEYS[count + i]   our own state of that lock: tokens, labels and the queue, which Redisson never sees
-- ARGV[6]           how the names of our own keys start

--#include ../../redis/lua/prelude.lua

local count, ownPrefix = #KEYS / 2, ARGV[6]

--#include ../../redis/lua/outcome.lua
--#include ../../redis/lua/state.lua
--#include ../../redis/lua/storage.lua
--#include ../../redis/lua/rules.lua
--#include ../../redis/lua/record.lua
--#include rlock.lua
--#include shared-lock.lua

local replies, terms = {}
for i = 1, count do
  local kind, fields = kinds:sub(i, i), operations[i]
  if kind == 'a' then fields, terms = match(fields, '^(%S+) (.*)') end
  local reply
  if kind == 'j' then
    reply = attempt(i, advance, KEYS[i], fields)
  else
    reply = attempt(i, applyShared, KEYS[i], KEYS[count + i], kind, fields, terms)
  end
  if writable == false then return { err = reply } end
  -- In a slot that is moving, a key that an earlier operation deleted is out of reach. The client asks again.
  if type(reply) == 'string' and kind:lower() == 'a' and reply:find('non local key', 1, true) then reply = 0 end
  replies[i] = reply
end
return finish(replies)
