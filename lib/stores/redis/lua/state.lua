-- Any other lock is a header and entries, all JSON. The entries are in two linked lists, so that no step depends
-- on how many there are:
--   queue   w:<id> waiters, in order of arrival
--   timed   h:<id> holders, p:<client> pulses and b:<id> bars, which all expire
-- Entries are read when first needed, and written once at the end of the batch, if it has changed anything.

local NEVER = 99999999999999
-- The most entries of one lock that a script walks through, and the least time between two sweeps of a longer list.
local WALK_BUDGET, SWEEP_PAUSE = 200, 250

local function find(lock, name)
  local entry = lock.entries[name]
  if entry == nil then
    local text = lock.stored and call('HGET', lock.key, name)
    entry = text and cjson.decode(text) or false
    lock.entries[name] = entry
  end
  return entry
end

local function edit(lock, name)
  lock.changed[name], lock.dirty = true, true
  return find(lock, name)
end

-- With false for the entry, it deletes.
local function put(lock, name, entry)
  lock.entries[name], lock.changed[name], lock.dirty = entry, true, true
  return entry
end

local function append(lock, list, name, entry)
  entry.prev = list.last
  if list.last then edit(lock, list.last).next = name else list.first = name end
  list.last = name
  return put(lock, name, entry)
end

local function prepend(lock, list, name, entry)
  entry.next = list.first
  if list.first then edit(lock, list.first).prev = name else list.last = name end
  list.first = name
  return put(lock, name, entry)
end

local function unlink(lock, list, name)
  local entry, pass = find(lock, name), lock.header.pass
  if entry.prev then edit(lock, entry.prev).next = entry.next else list.first = entry.next end
  if entry.next then edit(lock, entry.next).prev = entry.prev else list.last = entry.prev end
  if pass and pass.next == name then pass.next = entry.next end
  put(lock, name, false)
end

local function raiseTop(lock, token)
  if token > lock.top then lock.top, lock.dirty = token, true end
end

-- `bounds` is the header, or the sweep that is finding its next bounds.
local function watch(bounds, expires)
  if expires < bounds.sweepAt then bounds.sweepAt = expires end
  if expires > bounds.keepUntil then bounds.keepUntil = expires end
  if bounds.pass then watch(bounds.pass, expires) end
  return expires
end

local function mark(lock, name, expires)
  local entry = edit(lock, name) or append(lock, lock.header.timed, name, {})
  entry.expires = watch(lock.header, expires)
end

local function countHolder(lock, permits, change)
  local header, name = lock.header, permits == EXCLUSIVE and '1' or whole(permits)
  local total = (header.permits[name] or 0) + change
  header.permits[name] = total > 0 and total or nil
  header.holders, lock.holdersChanged = header.holders + change, true
end

local function admits(header, permits)
  if header.holders >= permits then return false end
  for held in pairs(header.permits) do
    if header.holders >= tonumber(held) then return false end
  end
  return true
end

local function addHolder(lock, id, holder)
  countHolder(lock, holder.permits, 1)
  watch(lock.header, holder.expires)
  return append(lock, lock.header.timed, 'h:' .. id, holder)
end

local function removeHolder(lock, name)
  countHolder(lock, find(lock, name).permits, -1)
  unlink(lock, lock.header.timed, name)
end

-- Removes a holder that cannot say which of its tokens it used.
local function evictHolder(lock, name)
  local holder = find(lock, name)
  if holder.phase == 'held' and holder.permits == EXCLUSIVE then raiseTop(lock, holder.token + TOKEN_RANGE) end
  removeHolder(lock, name)
end

-- Removes what has expired. A long list takes several scripts, between which header.pass keeps the place and sweepAt
-- is 0. An entry that has expired counts until the sweep gets to it, which keeps others out for longer, never less.
local function sweep(lock, dropPulses)
  local header = lock.header
  local resumed = header.pass
  local pass = resumed or { next = header.timed.first, sweepAt = NEVER, keepUntil = 0 }
  header.pass, header.sweepAt, lock.dirty, lock.swept = pass, 0, true, true
  for _ = 1, WALK_BUDGET do
    local name = pass.next
    if not name then break end
    local entry = find(lock, name)
    pass.next = entry.next
    if entry.expires >= now and not (dropPulses and name:sub(1, 1) == 'p') then
      watch(pass, entry.expires)
    elseif entry.phase then
      evictHolder(lock, name)
    else
      unlink(lock, header.timed, name)
    end
  end
  if pass.next then return end
  -- A refusal is final only between sweeps, so there must be time between them.
  header.sweepAt = resumed and math.max(pass.sweepAt, now + SWEEP_PAUSE) or pass.sweepAt
  header.keepUntil, header.pass = pass.keepUntil, nil
end
