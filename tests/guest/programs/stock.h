/* What stock.bpf.c leaves for stock.c. */
#define STOCK_FRAMES 64

struct results {
	__u64 flags; /* set by stock.c, so that the verifier does not know them */
	__s64 first_id, second_id, kernel_id, build_ids_id, looped_id, tail_called_id;
	__s64 bytes, kernel_bytes, parent, other_id;
	__u64 stack[STOCK_FRAMES], kernel_stack[STOCK_FRAMES];
};
