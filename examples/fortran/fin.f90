! A cooling fin, by finite differences: the heat that it sheds, less the price of its metal.
program fin
  implicit none
  integer, parameter :: dp = kind(1d0), cells = 200
  real(dp), parameter :: conductivity = 200, film = 50, excess = 60, price = 1d6
  real(dp) :: length, thickness, dx, conduction, loss, onward
  integer :: i, unit
  namelist /geometry/ length, thickness

  open (newunit=unit, file="fin.nml", status="old")
  read (unit, geometry)

  dx = length / cells
  conduction = conductivity * thickness / dx
  loss = 2 * film * dx
  onward = 0  ! the conductance from a cell to the air, through itself and all that lies beyond it
  do i = 1, cells
    onward = 1 / (1 / conduction + 1 / (loss + onward))
  end do

  print *, "heat shed, W/m:", onward * excess
  print *, onward * excess - price * length * thickness
end program fin
