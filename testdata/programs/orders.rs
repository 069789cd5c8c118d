// orders MS: handles orders for that much CPU time. Most of it goes to an inlined function.
mod shop {
    pub struct Order {
        pub text: [u8; 4096],
        pub price: u64,
    }

    impl Order {
        #[inline(always)]
        fn checksum(&self) -> u32 {
            let mut sum = 1;
            for byte in self.text.iter() {
                sum = (sum * 31 + *byte as u32) % 65521; // slow
            }
            sum
        }
    }

    #[inline(always)]
    fn charge(order: &Order) -> u64 {
        if order.checksum() != 0 { order.price } else { 0 } // calls checksum
    }

    #[inline(never)]
    pub fn handle(order: &Order) -> u64 {
        charge(order) + 1 // calls charge
    }
}

extern "C" {
    fn clock() -> i64;
}

fn main() {
    let ms: i64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut order = shop::Order { text: [ms as u8; 4096], price: 0 };
    while unsafe { clock() } / 1000 < ms {
        for _ in 0..100 {
            order.price = shop::handle(&order);
        }
    }
    std::process::exit((order.price == 0) as i32);
}
