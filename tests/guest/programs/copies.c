/* copies FILE COUNT DIR: copies of a small file, each with its number appended for a new ID. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char bytes[1 << 20];
	FILE *file;
	size_t size;

	if (argc != 4)
		errx(2, "usage: copies FILE COUNT DIR");
	file = fopen(argv[1], "r");
	if (!file)
		err(1, "%s", argv[1]);
	size = fread(bytes, 1, sizeof(bytes), file);
	if (!feof(file))
		errx(1, "%s: cannot read all of it", argv[1]);
	fclose(file);
	if (mkdir(argv[3], 0755) != 0 || chdir(argv[3]) != 0)
		err(1, "%s", argv[3]);
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
		char name[24];

		snprintf(name, sizeof(name), "%ld", left);
		file = fopen(name, "w");
		if (!file || fwrite(bytes, 1, size, file) != size || fputs(name, file) < 0 ||
		    fclose(file) != 0)
			err(1, "%s/%s", argv[3], name);
	}
	return 0;
}
