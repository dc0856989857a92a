module example.com/nearest

go 1.26.0
