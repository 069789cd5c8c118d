# See planted.py.

def planted(count) = count.times.reduce(0) { |total, i| (total + i * i) % 999_983 }
def descend(depth, count) = depth.zero? ? planted(count) : descend(depth - 1, count)
def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)

Array.new(ARGV[1].to_i) { Thread.new { sleep } }.each { Thread.pass until _1.stop? }
start = now
descend(24, Integer(ARGV[0]))
puts now - start
