from funck_tf.cli import main

raise SystemExit(main())
