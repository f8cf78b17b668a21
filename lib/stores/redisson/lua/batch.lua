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

local refusal = applyEach(count, function(kind, fields, terms)
  if kind == 'j' then return advance(KEYS[position], fields) end
  return applyShared(KEYS[position], KEYS[count + position], kind, fields, terms)
end)
if refusal then return refusal end
-- In a slot that is moving, a key that an earlier operation deleted is out of reach. The client asks again.
for at in kinds:gmatch('()[aA]') do
  if type(replies[at]) == 'string' and replies[at]:find('non local key', 1, true) then replies[at] = 0 end
end
return finish()
