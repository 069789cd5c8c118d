# Passes known points in many kinds of frame, and prints Ruby's own backtrace at each.
#
# points.rb call: each point calls getppid, and the backtraces are printed as JSON at the end.
# points.rb wait: a thread stays at each point; prints them by thread ID, and waits for input.

require "fiddle" if RUBY_VERSION < "3.4"
require "json"

WAITS = ARGV[0] == "wait"
SEEN = []
LAST = WAITS ? "Kernel#sleep" : "Process.ppid"

# Before 3.4, only the API for debuggers tells each frame's class.
def owners(count)
  pointer = Fiddle::TYPE_UINTPTR_T
  open, class_of = { open: pointer, frame_class_get: Fiddle::TYPE_LONG }.map do |name, type|
    Fiddle::Function.new(Fiddle::Handle::DEFAULT["rb_debug_inspector_#{name}"], [pointer, type],
                         pointer, need_gvl: true)
  end
  found = nil
  look = Fiddle::Closure::BlockCaller.new(pointer, [pointer]) do |inspector|
    # The inspector begins with the frames of Function#call, this method and `note`.
    found = Array.new(count) { |index| Fiddle.dlunwrap(class_of.call(inspector, index + 3)) }
    0
  end
  open.call(look.to_i, 0)
  found
end

def with_class(label, owner)
  return label unless owner && label !~ /<\w.*>\z/

  name, mark = owner.singleton_class? ? [owner.inspect[8..-2], "."] : [owner.name, "#"]
  name =~ /\A[A-Z]/ ? label.sub(/\S+\z/) { "#{name}#{mark}#{_1}" } : label
end

def note(locations)
  labels = locations.map(&:label)
  labels = labels.zip(owners(labels.size)).map { with_class(*_1) } if RUBY_VERSION < "3.4"
  frames = labels.zip(locations).map { |label, at| [label, at.path || "[unknown]", at.lineno] }
  SEEN << [Thread.current.native_thread_id, [[LAST, *frames[0][1..]], *frames]]
end

def point(*) = note(caller_locations(0)) && (WAITS ? sleep : Process.ppid)

module Shop
  module Taxed
    def tax = [1].each { [2].map { point } }
  end

  class Cart
    include Taxed

    def self.fill = new.total
    def initialize = @items = [1]
    def total = @items.sum { tax.size }
  end

  module_function

  def open = Cart.fill
end

class Odd
  def [](_) = self + 1
  def +(_) = absent
  def method_missing(*) = aliased
  def original = made
  alias aliased original
  define_method(:made) { größe }
  def größe = a_method_whose_name_is_too_long_to_lie_in_its_string_object
  def a_method_whose_name_is_too_long_to_lie_in_its_string_object = "a" =~ /a/ && [1].each { point }
end

# Its path is not the first of its hidden variables.
Late = Class.new do
  @first = @second = 1
  def run = point
end

module Scenes
  class << self
    def classes = Shop.open
    def odd_methods = Odd.new[0]
    def late_name = Late.new.run
    def recursion(depth = 100) = depth.zero? ? point : recursion(depth - 1)
    def through_qsort = [2, 1].sort { point && 0 }
    def c_functions_in_a_row = [1].each_with_index.map(&method(:point))
    def builtins = 1.times { 1.then { loop { break point } } }
    def in_a_fiber = Fiber.new { [1].each { point } }.resume
    def in_an_enumerator = Enumerator.new { |out| out << point }.next
    def in_a_class_body = Module.new.module_eval("class Body; point; end", "body.rb", 7)
    def evaluated = eval("[1].each { eval('point', binding, '/ü/a b;c.rb', 3) }", binding, "e.rb")

    def nameless
      object = Class.new { def run = alone }.new
      def object.alone = point
      object.run
    end

    def rescued
      [1].each { Integer("x") }
    rescue ArgumentError
      begin
        catch(:out) { [1].each { throw :out } }
        raise "again"
      ensure
        [1].each { point }
      end rescue nil
    end

    # The table of lines has three forms, by an instruction's position.
    def far_lines
      [0, 5, 9, 20, 70, 133, 400].each { |count| eval("x = 1\n#{"x += 1\n" * count}point\nx\n") }
    end

    # Each method may get the memory of the one before.
    def reused_addresses
      10.times do |number|
        Class.new.class_eval("def made_#{number} = point; new.made_#{number}", "#{number}.rb", number + 1)
        GC.start(full_mark: false)
      end
    end

    def moved
      GC.compact
      Shop.open
    end
  end
end

def until_asleep(thread)
  Thread.pass until thread.status == "sleep" && SEEN.last&.first == thread.native_thread_id
end

# A JIT compiles the first round, and runs the second.
Scenes.singleton_methods.sort.each do |scene|
  Scenes.send(scene) unless WAITS
  thread = Thread.new do
    # Ruby names a thread after its block, and tracers look for the program's name.
    Thread.current.name = File.read("/proc/self/comm").chomp
    Scenes.send(scene)
  end
  WAITS ? until_asleep(thread) : thread.join
end
if WAITS
  # No Ruby code runs in this one.
  thread = Thread.new(&method(:sleep))
  Thread.pass until thread.status == "sleep"
  SEEN << [thread.native_thread_id, [[LAST, "[unknown]", 0]]]
end
$stdout.syswrite("#{JSON.generate(SEEN)}\n")
$stdin.sysread(1) rescue EOFError
exit!(0)
