/* Functions that make compilers and linkers write unusual CFI. */
void use(void *first, void *second);

void empty(void)
{
	__builtin_unreachable();
}

int after_empty(int x)
{
	return x + 1;
}

void realigned(int size)
{
	_Alignas(64) char aligned[64];
	char variable[size];

	use(aligned, variable);
}

void long_function(void)
{
	__asm__(".fill 200000, 1, 0x90");
}

__attribute__((noinline, visibility("hidden"))) int twin_a(int x)
{
	use(&x, 0);
	return x;
}

__attribute__((noinline, visibility("hidden"))) int twin_b(int x)
{
	use(&x, 0);
	return x;
}

int twins(int x)
{
	return twin_a(x) - twin_b(x + 1);
}
