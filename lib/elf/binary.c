/* Opens an ELF file and reads its CFI sections and Go's table. */
#include "elf/binary.h"

bool binary_open(struct binary *binary, const struct file *file, struct deltac_error *err)
{
	*binary = (struct binary){ 0 };
	return image_open(&binary->image, file, err) &&
	       frames_read(&binary->image, &binary->frames, err) &&
	       go_table_read(&binary->image, binary->frames.len, &binary->go, err);
}

void binary_close(struct binary *binary)
{
	vec_free(&binary->go.bytes);
	frames_free(&binary->frames);
	image_close(&binary->image);
}
