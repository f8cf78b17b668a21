-- A record is a string, "1 version value", that is only ever replaced by a higher version.
--
-- Without a TTL, the version has a leading 0, and the value is followed by a line that gives the deadline in binary,
-- with spaces for 0 and tabs for 1. A reader that knows only the first form parses the value as JSON, and ignores that.

local function inBlanks(number)
  local OCTAL_DIGITS = { [0] = '   ', '  \t', ' \t ', ' \t\t', '\t  ', '\t \t', '\t\t ', '\t\t\t' }
  return (string.format('%o', number):gsub('.', function(digit) return OCTAL_DIGITS[tonumber(digit)] end))
end

local function fromBlanks(blanks)
  return tonumber((blanks:gsub(' ', '0'):gsub('\t', '1')), 2)
end

-- Gives the version and the value, and whether they stand for a record that has expired but is still stored.
local function readRecord(key)
  local text = call('GET', key) or '1 0 '
  local version, value, deadline = match(text, '^1 0(%d+) (.*)\n([ \t]+)$')
  if deadline and fromBlanks(deadline) < now then return '0', '', true end
  if not deadline then version, value = match(text, '^1 (%d+) (.*)') end
  if not version then error(FOREIGN) end
  return version, value
end

local function advance(key, fields)
  local version, ttl, value = match(fields, '^(%d+) (%d+) (.*)')
  local storedVersion, storedValue, expired = readRecord(key)
  -- A replay writes again, because WAIT covers only the writes of its own connection.
  local replay = version ~= '0' and version == storedVersion and value == storedValue
  if tonumber(version) <= tonumber(storedVersion) and not replay then
    if expired then write('DEL', key) end
    return { tonumber(storedVersion), storedValue, now }
  end
  if withoutTtl then
    write('SET', key, '1 0' .. version .. ' ' .. value .. '\n' .. inBlanks(now + ttl))
  else
    write('SET', key, '1 ' .. version .. ' ' .. value, 'PX', ttl == '0' and '1' or ttl)
  end
  return { tonumber(version), value, now }
end
