/*
 * Puts x86-64 code in shared memory of the kind that the first argument names, as PHP, Erlang and
 * .NET do. It spins there for a while, calls back to say "ready", and waits for the end of its
 * input.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

#define SIZE 4096
#define ALL (PROT_READ | PROT_WRITE | PROT_EXEC)

/* push rbp; mov rbp, rsp; 1: imul rax, rax (4 times); dec rdi; jnz 1b; call rsi; pop rbp; ret */
static const char code[] = "\x55\x48\x89\xe5"
			   "\x48\x0f\xaf\xc0\x48\x0f\xaf\xc0\x48\x0f\xaf\xc0\x48\x0f\xaf\xc0"
			   "\x48\xff\xcf\x75\xeb\xff\xd6\x5d\xc3";

static void *map(const char *kind)
{
	void *memory;
	int id;

	if (strcmp(kind, "anonymous") == 0)
		return mmap(NULL, SIZE, ALL, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (strcmp(kind, "memfd") == 0) {
		id = memfd_create("code", 0);
		return ftruncate(id, SIZE) ? NULL : mmap(NULL, SIZE, ALL, MAP_SHARED, id, 0);
	}
	/* The ID is the inode number, and the first one is 0. */
	shmctl(shmget(IPC_PRIVATE, SIZE, 0700), IPC_RMID, NULL);
	id = shmget(IPC_PRIVATE, SIZE, 0700);
	memory = shmat(id, NULL, SHM_EXEC);
	shmctl(id, IPC_RMID, NULL);
	return memory;
}

static int nothing(void)
{
	return 0;
}

static int rest(void)
{
	char byte;

	return write(1, "ready\n", 6) + read(0, &byte, 1) < 0;
}

int main(int count, char **arguments)
{
	int (*run)(long, int (*)(void)) = memcpy(map(arguments[count - 1]), code, sizeof(code));

	while (clock() < CLOCKS_PER_SEC / 10)
		run(100000, nothing);
	return run(1, rest) ? 1 : 0;
}
