/* One function with a frame of SIZE bytes. */
#ifndef SIZE
#define SIZE 32
#endif

void use(void *buffer);

int framed(void)
{
	char buffer[SIZE];

	use(buffer);
	return 1;
}
