-- wrk's side of load.py. Each call gets a new key, which is also its JSON-RPC id, so each reply can be held against the
-- rows that its own call asked for.
--
-- Arguments: seconds, connections, the first and last key, how many `~` a reply holds, the request's body, and texts
-- that the reply must hold. In the last two, <N> stands for the key plus N.

local ffi = require("ffi")
ffi.cdef([[
  int clock_gettime(int clock, long time[2]);
  int getpid(void);
  int kill(int pid, int signal);
]])
local CLOCK_MONOTONIC, SIGINT = 1, 2
local time = ffi.new("long[2]")

local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

local function template(text)
  local offsets, values = {}, {}
  local format = text:gsub("%%", "%%%%"):gsub("<(%d+)>", function(offset)
    table.insert(offsets, tonumber(offset))
    return "%d"
  end)
  return function(key)
    for index, offset in ipairs(offsets) do
      values[index] = key + offset
    end
    return format:format(unpack(values))
  end
end

local deadline, busy, first, last, marks, message
local expected = {}

function init(args)
  deadline, busy = now() + args[1], tonumber(args[2])
  first, last, marks = tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  -- All keys have the same number of digits, so one Content-Length serves.
  local sample = template(args[6])(first)
  message = template(wrk.format("POST", nil, nil, sample):sub(1, -#sample - 1) .. args[6])
  for index = 7, #args do
    table.insert(expected, template(args[index]))
  end
  math.randomseed(os.time())
  wrong = 0
end

-- wrk would end by hanging up on running calls. A server then cancels them and drops their database connections, and
-- the next run pays for new ones. So each connection falls silent after its last reply, and the last one stops wrk.
function request()
  if now() > deadline then
    busy = busy - 1
    if busy == 0 then
      ffi.C.kill(ffi.C.getpid(), SIGINT)
    end
    return ""
  end
  return message(first + 2 * math.random(0, (last - first) / 2))
end

local function is_right(body)
  local key = tonumber(body:sub(1, 80):match('"id":(%d+)') or body:sub(-40):match('"id":(%d+)'))
  if not key then
    return false
  end
  for _, text in ipairs(expected) do
    if not body:find(text(key), 1, true) then
      return false
    end
  end
  local count, at = 0, body:find("~", 1, true)
  while at do
    count, at = count + 1, body:find("~", at + 1, true)
  end
  return count == marks
end

function response(status, _, body)
  if status ~= 200 or not is_right(body) then
    wrong, example = wrong + 1, body:sub(1, 600)
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
    io.stderr:write(thread:get("example") or "")
  end
  print(summary.requests, summary.duration, latency:percentile(99), failed)
end
