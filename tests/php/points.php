<?php
// Notes PHP's own backtrace at each point; see tests/harness/runtimes.py.
namespace Points;

const INTERNAL = '[internal function]';

// debug_backtrace gives each function with the place of its call, which is its caller's.
function backtrace(): array
{
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $frames = [];
    foreach ($calls as $index => $call) {
        $caller = $calls[$index + 1] ?? ['function' => '{main}'];
        $class = explode("\0", $caller['class'] ?? '')[0];
        // It gives the call that this internal function makes the place of that function's own call.
        if ($class == 'Closure' && $caller['function'] == '__invoke')
            unset($call['file'], $call['line']);
        $frames[] = [$class . ($caller['type'] ?? '') . $caller['function'],
                     $call['file'] ?? INTERNAL, $call['line'] ?? 0];
    }
    // A function that C has called is the outermost.
    return isset($call['file']) ? $frames : array_slice($frames, 0, -1);
}

function note(array $frames, string $function): void
{
    global $stacks;
    $stacks[] = [getmypid(), [[$function, INTERNAL, 0], ...$frames]];
}

function report(): void
{
    global $stacks;
    echo json_encode($stacks), "\n";
}

function point(): int
{
    global $argv;
    if ($argv[1] == 'call')
        return note(backtrace(), 'posix_getppid') ?? \posix_getppid();
    return note(backtrace(), 'fgets') ?? report() ?? strlen(\fgets(STDIN)) * exit();
}

class Base
{
    public function inherited() { return static::on_class(); }
    protected static function on_class() { return point(); }
}

trait Mixed_in
{
    public function from_trait() { return point(); }
}

class Magic extends Base
{
    use Mixed_in;

    public function __construct($at_point = false) { $at_point && point(); }
    public function __get($name) { return point(); }
    public function __call($name, $arguments) { return point(); }
    public static function __callStatic($name, $arguments) { return point(); }
    public function __invoke() { return point(); }
    public function __toString(): string { return (string)point(); }
}

class Mortal
{
    public function __construct(private $last_words = 'Points\point') {}
    public function __destruct() { ($this->last_words)(); }
}

class Once implements \Iterator
{
    private $is_valid = true;

    public function current(): mixed { return point(); }
    public function key(): mixed { return 0; }
    public function next(): void { $this->is_valid = false; }
    public function rewind(): void {}
    public function valid(): bool { return $this->is_valid; }
}

class Wrapper
{
    public $context;

    public function stream_open() { return !point(); }
}

function compare($a, $b) { return point(); }
function größe() { return point(); }
function descend($depth) { return $depth ? descend($depth - 1) + 1 : point(); }
function through_c($depth) { return $depth ? array_map(__FUNCTION__, [$depth - 1]) : point(); }
function generate() { yield 1; yield point(); }
function delegate($depth, $inner) { yield from $depth ? delegate($depth - 1, $inner) : $inner; }
function holds($last_words) { $local = new Mortal($last_words); return 1; }
function generate_and_hold() { $local = new Mortal(); yield 1; }

function throws()
{
    $local = new Mortal();
    throw new \Exception();
}

function methods()
{
    $magic = new Magic(true);
    $magic->inherited();
    $magic->from_trait();
    $magic->property;
    $magic->missing();
    Magic::missing();
    $magic();
    \implode(',', [$magic, 1]);
    (new class { public function unnamed() { point(); } })->unnamed();
    (function () { point(); })->call($magic);
    (fn() => point())->__invoke();
}

function callbacks()
{
    $pair = [1, 2];
    usort($pair, 'Points\compare');
    array_map('array_map', [fn() => point()], [[1]]);
    preg_replace_callback('/a/', fn() => point(), 'a');
    through_c(20);
    set_error_handler(fn() => point());
    $undefined++;
    set_error_handler(fn() => true);
    spl_autoload_register(fn() => point());
    class_exists('Absent');
    stream_wrapper_register('wrapper', Wrapper::class);
    include 'wrapper://';
}

function generators()
{
    foreach (generate() as $_);
    iterator_to_array(delegate(3, generate()), false);
    foreach (delegate(1, new Once()) as $_);
    $shared = delegate(1, generate());
    $outer = [delegate(1, $shared), delegate(2, $shared)];
    $outer[0]->current();
    $outer[1]->current();
    $outer[1]->next();
}

// These run after their function's frame has gone, and before its execute_ex has returned.
function destructors()
{
    holds('Points\point');
    array_map('Points\holds', [fn() => through_c(1)]);
    array_map('Points\holds', [fn() => array_map('Points\holds', ['Points\point'])]);
    foreach (generate_and_hold() as $_);
}

function exceptions()
{
    try {
        throws();
    } catch (\Exception) {
        point();
    } finally {
        point();
    }
}

function other_code()
{
    eval('
        Points\point();');
    include __DIR__ . '/included.php';
    require __DIR__ . '/included.php';
}

function fibers()
{
    $fiber = new \Fiber(function () {
        through_c(1);
        \Fiber::suspend();
        (new \Fiber(fn() => point()))->start();
    });
    $fiber->start();
    $fiber->resume();
}

if ($argv[1] == 'wait')
    foreach (delegate(1, (fn() => yield eval('Points\through_c(2);'))()) as $_);
// The tracing JIT compiles only what is repeated.
for ($round = getenv('ROUNDS') ?: 1; $round; $round--) {
    point();
    größe();
    descend(200);
    methods();
    generators();
    destructors();
    exceptions();
    other_code();
    PHP_VERSION_ID >= 80100 && fibers();
}
callbacks();
register_shutdown_function('Points\point');
register_shutdown_function('array_map', 'Points\point', [1]);
register_shutdown_function('Points\report');
defined('STDIN') && register_shutdown_function('fgets', STDIN);
