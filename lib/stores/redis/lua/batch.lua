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

local keys, byte = KEYS, string.byte
local ACQUIRE, ACQUIRE_ALIKE, RENEW, PLAIN_RELEASE = byte('aAnR', 1, 4)
-- The locks that the rules have read in this batch, by key.
local opened, replies = {}, {}

-- A function, so that a batch of uncontended locks does not pay for defining the rules.
local function loadRules()
  --#include outcome.lua
  --#include state.lua
  --#include storage.lua
  --#include rules.lua
  --#include record.lua

  local function apply(kind, key, fields, terms)
    if kind == 'j' then return advance(key, fields) end
    opened[key] = opened[key] or openLock(key, key)
    return transition(opened[key], kind, fields, terms)
  end

  return function(i, fields, terms)
    return attempt(i, apply, kinds:sub(i, i), keys[i], fields, terms)
  end, function()
    for _, lock in pairs(opened) do saveLock(lock) end
    return finish(replies)
  end
end

--#include solo.lua

-- The next token comes from the clock, so the shortcuts are safe only once it has passed every known token.
local shortcuts = tokenFloor < nowMicros
local applyRules, finishRules, terms
local releasedUpTo = 0

for i = 1, #keys do
  local kind, key, fields = byte(kinds, i), keys[i], operations[i]
  if kind == ACQUIRE then
    fields, terms = match(fields, '^(%S+) (.*)')
  elseif kind == PLAIN_RELEASE and shortcuts and i > releasedUpTo then
    releasedUpTo = (kinds:find('[^R]', i) or #keys + 1) - 1
    -- In a slot that is being migrated, a script cannot touch a key again once it has deleted it.
    if releasedUpTo == #keys or not clustered then releaseSolos(i, releasedUpTo) end
  end

  local reply = replies[i]
  if not reply and shortcuts and not opened[key] then
    if kind == ACQUIRE or kind == ACQUIRE_ALIKE then
      reply = acquireSolo(key, fields, terms)
    elseif kind == RENEW then
      reply = renewSolo(key, fields)
    end
  end
  if not reply then
    if not applyRules then applyRules, finishRules = loadRules() end
    reply = applyRules(i, fields, terms)
    if writable == false then return { err = reply } end
  end
  replies[i] = reply
end

return finishRules and finishRules() or replies
