-- Any other lock is a hash of JSON values. The field "lock" is its header. The others are entries in one of two
-- linked lists, so that no step depends on how many there are:
--   queue   w:<id> waiters, in order of arrival
--   timed   h:<id> holders, p:<client> pulses and b:<id> bars, which all expire
-- Entries are read when first needed, and written once at the end of the batch, if it has changed anything.

local EXCLUSIVE, TOKEN_RANGE, NEVER = 1, 10000, 99999999999999
local FOREIGN = { err = 'a key under the lock prefix holds a value that this version cannot read' }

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

local function append(lock, list, name, entry)
  entry.prev = list.last
  if list.last then edit(lock, list.last).next = name else list.first = name end
  list.last = name
  lock.entries[name], lock.changed[name], lock.dirty = entry, true, true
  return entry
end

local function unlink(lock, list, name)
  local entry = edit(lock, name)
  if entry.prev then edit(lock, entry.prev).next = entry.next else list.first = entry.next end
  if entry.next then edit(lock, entry.next).prev = entry.prev else list.last = entry.prev end
  lock.entries[name] = false
end

local function raiseTop(lock, token)
  if token > lock.top then lock.top, lock.dirty = token, true end
end

local function watch(header, expires)
  header.sweepAt = math.min(header.sweepAt, expires)
  header.keepUntil = math.max(header.keepUntil, expires)
  return expires
end

local function mark(lock, name, expires)
  local entry = edit(lock, name) or append(lock, lock.header.timed, name, {})
  entry.expires = watch(lock.header, expires)
end

local function countHolder(header, permits, change)
  local name = whole(permits)
  local total = (header.permits[name] or 0) + change
  header.permits[name] = total > 0 and total or nil
  header.holders = header.holders + change
end

local function admits(header, permits)
  for held in pairs(header.permits) do permits = math.min(permits, tonumber(held)) end
  return header.holders < permits
end

local function addHolder(lock, id, holder)
  countHolder(lock.header, holder.permits, 1)
  watch(lock.header, holder.expires)
  return append(lock, lock.header.timed, 'h:' .. id, holder)
end

local function removeHolder(lock, name)
  countHolder(lock.header, find(lock, name).permits, -1)
  unlink(lock, lock.header.timed, name)
end

-- Removes a holder that cannot say which of its tokens it used.
local function evictHolder(lock, name)
  local holder = find(lock, name)
  if holder.phase == 'held' and holder.permits == EXCLUSIVE then raiseTop(lock, holder.token + TOKEN_RANGE) end
  removeHolder(lock, name)
end

local function sweep(lock, dropPulses)
  local header = lock.header
  header.sweepAt, header.keepUntil, lock.dirty = NEVER, 0, true
  local name = header.timed.first
  while name do
    local entry, kind = find(lock, name), name:sub(1, 1)
    if entry.expires >= now and not (dropPulses and kind == 'p') then
      watch(header, entry.expires)
    elseif kind == 'h' then
      evictHolder(lock, name)
    else
      unlink(lock, header.timed, name)
    end
    name = entry.next
  end
end

local function readHeader(lock)
  lock.header = find(lock, 'lock')
  if not lock.header or lock.header.format ~= 1 then error(FOREIGN) end
  lock.top = tonumber(lock.header.top)
  return lock
end

-- A string becomes a hash only by being deleted first. In a Cluster slot that is being migrated a script may not
-- touch an absent key, so there the hash's entries are packed into the string, until the key has moved.
local function mustStayString(lock)
  return lock.form == 'string' and ARGV[5] and type(redis.pcall('EXISTS', lock.key .. '?')) == 'table'
end

local function packLock(lock)
  local entries = {}
  for name, entry in pairs(lock.entries) do entries[name] = entry or nil end
  return cjson.encode(entries)
end

local function unpackLock(lock, text)
  lock.entries = cjson.decode(text)
  for name in pairs(lock.entries) do lock.changed[name] = name ~= 'lock' or nil end
  return readHeader(lock)
end

local function openLock(key)
  local form = call('TYPE', key).ok
  local lock = { key = key, form = form, stored = form == 'hash', entries = {}, changed = {}, top = 0, dirty = false }
  if lock.stored then return readHeader(lock) end
  lock.header = {
    format = 1, sweepAt = NEVER, keepUntil = 0, holders = 0, waiting = 0, permits = {}, queue = {}, timed = {},
  }
  lock.entries.lock = lock.header
  if form == 'none' then return lock end

  local text = form == 'string' and call('GET', key) or ''
  if text:sub(1, 1) == '{' then return unpackLock(lock, text) end
  local id, token, permits, label = match(text, '^(%S+) (%d+) 1 (%d+) (.*)')
  if not token then error(FOREIGN) end
  lock.top = tonumber(token)
  addHolder(lock, id, {
    permits = tonumber(permits), phase = 'held', token = token, since = math.floor(lock.top / 1000),
    expires = call('PEXPIRETIME', key), label = label,
  })
  lock.dirty = false
  return lock
end

local function saveLock(lock)
  if not lock.dirty then return end
  local key, header = lock.key, lock.header
  -- keepUntil only grows between sweeps, and would keep a free lock's key for a whole lease.
  -- Bars keep it anyway, and there may be thousands.
  local barred = (header.barredUntil or 0) >= now
  if not barred and not header.queue.first and (header.holders == 0 or (lock.shortened and header.holders == 1)) then
    sweep(lock, true)
  end
  local blank = not header.queue.first and not header.timed.first and lock.top < nowMicros
  if blank then return lock.form ~= 'none' and call('DEL', key) end

  header.top = whole(lock.top)
  local lastToken = lock.top + (header.holders > 0 and TOKEN_RANGE or 0)
  -- Redis deletes a key at once if its time is not in the future.
  local expiry = whole(math.max(header.keepUntil, math.ceil(lastToken / 1000), now + 2))
  if mustStayString(lock) then return call('SET', key, packLock(lock), 'PXAT', expiry) end
  if lock.form == 'string' then call('DEL', key) end

  local written = { 'lock', cjson.encode(header) }
  for name in pairs(lock.changed) do
    local entry = lock.entries[name]
    if entry then
      -- unpack() is limited to a few thousand values.
      if #written > 1000 then call('HSET', key, unpack(written)); written = {} end
      written[#written + 1] = name
      written[#written + 1] = cjson.encode(entry)
    elseif lock.stored then
      call('HDEL', key, name)
    end
  end
  call('HSET', key, unpack(written))
  call('PEXPIREAT', key, expiry)
end
