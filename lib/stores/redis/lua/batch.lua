-- Applies a batch of operations.
--
-- KEYS[i]   the key of operation i
-- ARGV[1]   a letter for each operation
-- ARGV[2]   a JSON array with the fields of each operation
-- ARGV[3]   the largest token that the caller knows of
-- ARGV[4]   the prefix of the clients' channels
-- ARGV[5]   "c" in a Cluster, "n" to write no TTLs, "cn" for both; else empty or absent
--
--               fields                                        reply
-- a  acquire    id lease callers flags askedAt permits label  the token, or minus the time after which to ask again
-- A  acquire    id, and the rest as in the last a             the same
-- u  resume     id source lease label                         the same
-- n  renew      id token permits lease restore label          the grant's stored token, or 0 if it is not held
-- r  release    id token keep bar handOff                     the same
-- R  release    id token, and nothing else                    the same, or 1 for the token that was given
-- v  revoke     id                                            1 if there was such a grant, or 0
-- i  inspect                                                  { waiting, now, then each holder's field and JSON }
-- j  advance    version ttl value                             { version, value, now }
--
-- flags has "i" for idle and "r" for returning. It and askedAt may be empty.
-- The reply to an operation that failed is a string that says why. Leftovers may follow: see outcome.lua.

--#include prelude.lua
--#include solo.lua

-- Most batches end here, and do not pay for defining the rules.
if not forRules then return replies end

--#include outcome.lua
--#include state.lua
--#include storage.lua
--#include rules.lua
--#include record.lua

-- The locks that have been read in this batch, by key.
local opened = {}

local refusal = applyEach(#keys, function(kind, fields, terms)
  local key = keys[position]
  if kind == 'j' then return advance(key, fields) end
  opened[key] = opened[key] or openLock(key, key)
  return transition(opened[key], kind, fields, terms)
end)
if refusal then return refusal end
for _, lock in pairs(opened) do saveLock(lock) end
return finish()
