/* Prints "ready", and then makes one thread after another. */
#include <pthread.h>

#include "frames.h"

FRAME void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	say_ready();
	for (pthread_t thread; pthread_create(&thread, NULL, nothing, NULL) == 0;)
		pthread_join(thread, NULL);
	return 1;
}
