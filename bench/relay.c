/* A shared library that puts three frames of its own between a caller and a callback. */
int relay(int (*callback)(int), int argument);

static __attribute__((noinline)) int inner(int (*callback)(int), int argument)
{
	volatile int result = callback(argument);

	return result;
}

static __attribute__((noinline)) int middle(int (*callback)(int), int argument)
{
	volatile char buffer[200] = { 0 };

	return inner(callback, argument) + buffer[0];
}

int relay(int (*callback)(int), int argument)
{
	volatile char buffer[56] = { 0 };

	return middle(callback, argument) + buffer[0];
}
