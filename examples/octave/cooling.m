% Fit Newton's law of cooling to five readings, and print the misfit.
args = str2double(argv());
[rate, room] = deal(args(1), args(2));

minutes = [0 5 10 20 40];
readings = [90 74.5 62.5 45.8 29.5];
model = lsode(@(T, t) rate * (room - T), readings(1), minutes);
printf("%.17g\n", sumsq(model' - readings));
