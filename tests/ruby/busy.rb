# Goes round two chains of calls, for so many seconds of CPU time. Each name begins with its
# chain's letter and its place there, so a false or missing frame shows in any sample.

def a1 = [1, 2].each { a2 }
def a2 = a3(1) + a3(2)
def a3(number) = { key: "#{number}" }.sum { a4 }
def a4 = (a5 rescue 1)
def a5 = rand(8).zero? ? [1].each { raise "up" } : 1

def b1 = 2.times { b2 }
def b2 = catch(:up) { b3 }
def b3 = [2, 1].sort { b4 }
def b4 = send(:b5)
def b5 = rand(8).zero? ? throw(:up) : 1

def work(finish)
  begin
    100.times { a1 && b1 }
  end while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
end

seconds = Float(ARGV[0])
work(Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds / 2)
Thread.new { Fiber.new { work(seconds / 2) }.resume }.join
