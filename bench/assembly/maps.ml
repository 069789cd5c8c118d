(* Usage: maps ROUNDS
   Allocates, raises, calls C and is called back, and keeps enough values alive to need rbp. *)
module Numbers = Map.Make (Int)

let rec rotate a b c d e f g h i j n =
  if n = 0 then a + b + c + d + e + f + g + h + i + j
  else rotate b c d e f g h i j (a * j + b * i + c * h) (n - 1)

let () =
  for round = 1 to int_of_string Sys.argv.(1) do
    let map = List.fold_left (fun m i -> Numbers.add i (string_of_int i) m)
        Numbers.empty (List.init 20 (fun i -> rotate i 1 2 3 4 5 6 7 8 9 20)) in
    (try ignore (Numbers.find round map) with Not_found -> ());
    ignore (Hashtbl.hash (Printf.sprintf "%d %s" round (snd (Numbers.min_binding map))));
    if round mod 1000 = 1 then begin
      Gc.finalise ignore (ref round);
      Gc.full_major ()
    end
  done
