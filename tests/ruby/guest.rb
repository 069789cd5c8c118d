# For the guests, whose Ruby has no libraries. It prints its own stack as folded frames. Then it
# calls getppid under that stack, or with an argument reads from its standard input.

def point
  # Ruby 3.1's backtrace has no classes.
  labels = caller_locations(0).map { |at| at.label.sub(/\w+\z/) { "#{method(_1).owner}##{_1}" } }
  labels.unshift(ARGV[0] ? "IO#read" : "Process.ppid")
  $stdout.syswrite("stack #{labels.reverse.map { "#{_1} (guest.rb)" }.join(";")}\n")
  ARGV[0] ? $stdin.read(1) : Process.ppid
end

def work = catch { point }

Fiber.new { work }.resume
