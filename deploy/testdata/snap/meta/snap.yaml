confinement: classic
