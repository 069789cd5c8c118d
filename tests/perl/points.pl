# Passes known points in many kinds of frame, and prints what caller() says at each.
#
# points.pl call: each point calls getppid, and the backtraces are printed as JSON at the end.
# points.pl wait: a thread stays at each point; prints them by thread ID, and waits for input.
use strict;
use warnings;
use utf8;
use feature 'state';
use Config;
use List::Util qw(first reduce);
use POSIX ();
use if $Config{useithreads}, 'threads';

our ($waits, $notes, $to_notes, $never, $to_never, $gettid, @seen);

BEGIN {
	$waits = ($ARGV[0] // '') eq 'wait';
	$gettid = $Config{archname} =~ /aarch64/ ? 178 : 186;
	pipe $notes, $to_notes and pipe $never, $to_never or die;
}

sub quoted { '"' . $_[0] =~ s/([^ !#-[\]-~])/sprintf '\\u%04x', ord $1/ger . '"' }

# caller(N) has the position in one frame, and the name of the frame before.
sub note {
	my ($level, $tid, @frames) = (0, syscall $gettid);
	while (my (undef, $file, $line) = caller $level++) {
		my $name = (caller $level)[3];
		last if !$name && ($tid != $$ || ${^GLOBAL_PHASE} eq 'END');
		utf8::decode($file);
		push @frames, sprintf '[%s,%s,%d]', quoted($name // '(main)'), quoted($file), $line;
	}
	my $text = "[$tid,[" . join(',', @frames) . ']]';
	$tid == $$ ? push @seen, $text : syswrite $to_notes, "$text\n";
	$waits && $tid != $$;
}

sub point { (note() ? sysread $never, my $byte, 1 : getppid) && 0 }

package Tied {
	sub TIESCALAR { bless [] }
	sub FETCH { main::point() }
}

package Overloaded {
	use overload bool => sub { main::point() }, '<=>' => sub { main::point() }, '0+' => \&main::point;
}

package Guard {
	sub DESTROY { main::point() }
}

sub recursion { no warnings 'recursion'; $_[0] ? recursion($_[0] - 1) : point() }
sub by_name { point() }
sub jumps { goto &point }
sub AUTOLOAD { point() }
sub run { eval qq(#line 1 "$_[1]"\n$_[0]); die $@ if $@ }
sub größe { 関数() }
sub 関数 { point() }

# The COP of a block's only statement is optimised out.
sub lone_statements {
	if (@_) {
		die;
	} elsif (
		!@_) {
		if (!@_) {
			point();
		}
	}
}

sub after_eval {
	eval { die };
	eval { point() };
	point();
}

sub unwinds {
	my $guard = bless [], 'Guard';
	first { my @sorted = sort { die } 1, 2 } 1;
}

my @scenes = (
	sub { recursion(150) },
	sub { my @sorted = sort { point() } 1, 2 },
	sub { my @sorted = sort { point() <=> $a } 1, 2 },
	sub { my @sorted = sort by_name 1, 2 },
	sub { first { point() } 1 },
	sub { reduce { first { my @sorted = sort by_name 1, 2 } 1 } 1, 2 },
	sub { first { bless [], 'Overloaded' } 1 },
	sub { my @sorted = sort { bless [], 'Overloaded' } 1, 2 },
	sub { my @sorted = sort { $a <=> $b } map { bless [], 'Overloaded' } 1, 2 },
	sub { first { after_eval() } 1 },
	sub { first { eval { die }; first { after_eval() } 1 } 1 },
	sub { tie my $tied, 'Tied'; my $value = $tied },
	sub { { my $guard = bless [], 'Guard' } 1 },
	sub { eval { unwinds() } },
	sub { local $SIG{__DIE__} = \&point; eval { die } },
	sub { local $SIG{__WARN__} = sub { point() }; warn },
	sub { eval { eval 'eval { point() }' } },
	sub { run('BEGIN { point() }', 'begin.pl') },
	sub { local @INC = sub { \"#line 3 Made.pm\nmain::point(); 1" }; delete local $INC{'Made.pm'}; require Made },
	sub { my sub lexical { point() } lexical() },
	sub { state sub kept { point() } kept() },
	sub { my $closed = @_; sub { point($closed) }->() },
	sub { local *__ANON__ = 'renamed'; point() },
	sub { jumps(); },
	sub { missing() },
	sub { 'a' =~ /a(?{ point() })/ },
	sub { my $pattern = qr/a(?{ point(); 1 })/; 'a' =~ /$pattern/ },
	sub { (my $text = 'a') =~ s/a/point()/e },
	sub { lone_statements() },
	sub { größe() },
	sub { run("\n" x 70000 . 'point()', "/ü/a b;関.pl") },
	# Each sub is freed before the next is made, which then gets its memory.
	sub { run("\n" x $_ . "my sub made_$_ { if (!\@_) {\n" . "\n" x $_ . "point() } } made_$_()", "$_.pl") for 1 .. 20 },
);
push @scenes, sub { run('use feature "try"; no warnings; try { point() } catch ($e) {}', 'try.pl') }
	if $] >= 5.034;
push @scenes, sub { run('use feature "defer"; no warnings; { defer { point() } 1 }', 'defer.pl') }
	if $] >= 5.036;
push @scenes, sub { run('use feature "class"; no warnings; class Shape { method area { main::point() }'
			. 'ADJUST { $self->area } } Shape->new', 'class.pl') }
	if $] >= 5.038;

sub finish {
	syswrite STDOUT, '[' . join(',', @seen) . "]\n";
	sysread STDIN, my $byte, 1;
	POSIX::_exit(0);
}

BEGIN { point() if @ARGV && !$waits }

# Without threads only one point can wait.
if ($waits && !$Config{useithreads}) {
	first { my @sorted = sort { (note(), syswrite(STDOUT, "[@seen]\n"), sysread STDIN, my $byte, 1) && POSIX::_exit(0) } 1, 2 } 1;
}
for my $scene ($Config{useithreads} ? @scenes : ()) {
	my $thread = threads->create($scene);
	$waits ? push @seen, scalar readline $notes : $thread->join;
}
if (!$waits) {
	close $to_notes;
	push @seen, readline $notes;
}
chomp @seen;
finish() if $waits;

$_->() for @scenes;
for my $is_safe (0, 1) {
	my $action = POSIX::SigAction->new(sub { point() });
	$action->safe($is_safe);
	POSIX::sigaction(POSIX::SIGUSR1(), $action);
	kill USR1 => $$;
}

END {
	point();
	finish();
}
